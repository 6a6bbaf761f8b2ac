"""Keeps the open runs safe to share between threads, and bounded in number and age."""
