"""The commands: one script each, over the stages that do the work and the views that show it."""
