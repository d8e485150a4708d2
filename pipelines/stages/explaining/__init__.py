"""`explain`: one step of the machinery at a time, on the user's own input."""
