"""Speech recognition for many callers over WebSockets, in the protocol of vosk-server."""
