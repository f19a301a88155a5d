"""Decoders of payloads. Only the default is imported here; each other format loads when a sensor names it."""

from fusion_adapters.payloads.auto import AutoDecoder as AutoDecoder
from fusion_adapters.payloads.documents import annotated as annotated
from fusion_adapters.payloads.documents import parse_json as parse_json
