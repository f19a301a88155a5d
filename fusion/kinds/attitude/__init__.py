"""Which way a body is turned, from gyros, accelerometers and compasses. See docs/kinds/attitude.md."""
