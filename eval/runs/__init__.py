"""An evaluation's tasks: planning, running and caching them."""
