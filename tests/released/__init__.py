"""These tests check that the released interface and stored formats keep working."""
