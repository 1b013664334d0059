"""The views: transforms that change how an image looks, but keep its object."""
