"""The private form that back ends run: primitives over views of buffers."""
