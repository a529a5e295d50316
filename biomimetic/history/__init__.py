"""Conversations that callers resend: which messages are new, and which session they belong to."""
