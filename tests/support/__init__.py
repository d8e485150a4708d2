"""What the tests share: made-up text, a stand-in for the Hub, and ways to run a command."""
