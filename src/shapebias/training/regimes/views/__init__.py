"""Views: small objects that turn a batch of photos into other pictures of the same things."""
