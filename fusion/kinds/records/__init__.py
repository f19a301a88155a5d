"""An estimate whose sensors are other estimates' records."""
