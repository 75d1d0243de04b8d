"""Playing a policy in the plain env, and measuring it."""
