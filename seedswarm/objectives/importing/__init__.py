"""The modules beside a user's file: which of them it imports, and how it gets them as they were digested."""
