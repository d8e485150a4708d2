"""The parts of `push`: its options, what may be sent, and the talk with the Hub."""
