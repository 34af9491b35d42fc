"""OpenTelemetry, out and in. The mapping itself is stepwire.protocol.genai."""
