"""The arm's owner and its back ends."""
