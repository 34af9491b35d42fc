"""Supabase Realtime, for Broadcast only. A topic is a conversation id."""
