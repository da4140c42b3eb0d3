"""Rewrite rules. Each is a pure function giving a patch, a refusal with its reason, or nothing."""
