"""What training maximizes."""
