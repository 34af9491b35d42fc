"""`stepwire demo`: a scripted agent on the SDK, and a chat page."""
