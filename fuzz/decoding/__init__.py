"""What the targets that decode a trace share."""
