"""Local origins in the shapes of real services: code hosts, registries and providers."""
