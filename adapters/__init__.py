"""Ways in: frameworks, the command line and servers. They translate, and decide nothing."""
