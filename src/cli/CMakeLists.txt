# The lobula command. It sees only the public headers.
