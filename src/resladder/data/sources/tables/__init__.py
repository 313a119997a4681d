"""Files that name images in rows: from their text to each image's class and split."""
