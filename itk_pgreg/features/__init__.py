"""What is compared between images. Each source follows the protocol in `source`."""
