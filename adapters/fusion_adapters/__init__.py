"""The built-in transports, payload decoders, log readers and outputs."""
