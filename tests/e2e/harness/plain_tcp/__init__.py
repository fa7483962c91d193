"""Servers and clients that speak no HTTP."""
