"""Saying how to get a library or a program that a script lacks."""

import shlex
import shutil
from collections.abc import Iterable

from plugbay.packages.model import Package

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

# Where what is imported, or run, has another name than what is installed.
_DISTRIBUTIONS = {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "OpenSSL": "pyopenssl",
    "PIL": "pillow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dns": "dnspython",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "frontmatter": "python-frontmatter",
    "git": "gitpython",
    "github": "pygithub",
    "googleapiclient": "google-api-python-client",
    "jwt": "pyjwt",
    "magic": "python-magic",
    "odf": "odfpy",
    "pdfminer": "pdfminer.six",
    "pkg_resources": "setuptools<81",
    "pptx": "python-pptx",
    "psycopg2": "psycopg2-binary",
    "pxr": "usd-core",
    "rest_framework": "djangorestframework",
    "ruamel": "ruamel.yaml",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "slugify": "python-slugify",
    "yaml": "pyyaml",
}
_DEBIAN_PACKAGES = {
    **dict.fromkeys(("pdftoppm", "pdftotext", "pdfinfo", "pdfimages"), "poppler-utils"),
    **dict.fromkeys(("convert", "magick", "identify"), "imagemagick"),
    "Rscript": "r-base",
    "dot": "graphviz",
    "ffprobe": "ffmpeg",
    "gs": "ghostscript",
    "java": "default-jre",
    "node": "nodejs",
    "npx": "npm",
    "rg": "ripgrep",
    "soffice": "libreoffice",
    "tesseract": "tesseract-ocr",
    "xmllint": "libxml2-utils",
}


def import_hint(package: Package, modules: Iterable[str]) -> str:
    names = [_DISTRIBUTIONS.get(module, module.replace("_", "-")) for module in modules]
    if package.development:
        where = "its requirements.txt" if package.has_scripts else '"dependencies" in plugin.json'
        return f"Check the library's name, then add {', '.join(names)} to {where}."
    options = [word for name in names for word in ("--with", name)]
    command = shlex.join(["plugbay", "install", package.ref, *options])
    return f"Check the library's name, then run `{command}`."


def is_mentioned(module: str, text: str) -> bool:
    names = module, _DISTRIBUTIONS.get(module, module).removesuffix("-headless")
    return any(name.lower() in text.lower() for name in names)


def program_hint(program: str) -> str:
    if found := shutil.which(program):
        return f"The sandbox does not show {found}. Install it under /usr or /usr/local."
    name = shlex.quote(_DEBIAN_PACKAGES.get(program, program))
    return f"Install it for the whole system. If apt has it, that is `sudo apt install {name}`."
