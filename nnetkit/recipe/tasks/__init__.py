"""The kinds of model that the driver can train. Each is one subclass of `Task`."""
