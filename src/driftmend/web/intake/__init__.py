"""The addresses that visitors and senders post to."""
