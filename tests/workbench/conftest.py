from browser import bench, page

__all__ = ["bench", "page"]
