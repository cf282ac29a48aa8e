"""The console: pages on which a person sees and corrects what the tools would show them."""
