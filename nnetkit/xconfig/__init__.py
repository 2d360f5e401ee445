"""Expansion of xconfig layers into config lines."""
