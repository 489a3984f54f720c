"""Every feature through every interface, beside the best peer."""
