"""What a sentence is: its type, and the rules and facts that it states. `read` is the one way in."""
