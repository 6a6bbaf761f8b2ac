"""Posts loops to `webhook_url`: what a message says, how few are sent, and how one is delivered."""
