"""Reads a page of eight lines with RapidOCR."""

from PIL import Image, ImageDraw
from rapidocr import RapidOCR
from timing import main

page = Image.new("RGB", (960, 720), "white")
for line in range(8):
    text = f"Order {1234 * (line + 1)} was shipped on March {line + 10}"
    ImageDraw.Draw(page).text((60, 50 + 80 * line), text, "black", font_size=40)

reader = RapidOCR()
main(lambda: reader(page).txts)
