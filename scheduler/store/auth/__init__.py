"""Access tokens, browser logins and project secrets."""
