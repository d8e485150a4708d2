"""What `extend` and `trim` share: finding a base, and comparing it with what they make of it."""
