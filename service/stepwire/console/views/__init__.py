"""View models: from what is stored to what a template shows. Pure."""
