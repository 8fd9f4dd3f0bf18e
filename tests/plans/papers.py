"""Small PDFs, written by hand."""

LOCKED = b"/Encrypt <</Filter/Standard/V 1/R 2/P -4/O <%s>/U <%s>>> /ID [<00><00>]" % (b"ab" * 32, b"cd" * 32)


def pdf(*pages, trailer=b""):
    """Each page is a text, or None for one that the document names and lacks."""
    kids = b" ".join(b"%d 0 R" % (4 + 2 * number) for number in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids [%s]>>" % (len(pages), kids),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    for text in pages:
        lines = b"".join(b"<%s> Tj T* " % line.encode("cp1252").hex().encode() for line in (text or "").splitlines())
        content = b"BT /F 12 Tf 14 TL 50 750 Td %sET" % lines
        page = b"<</Type/Page/Parent 2 0 R/MediaBox [0 0 600 800]/Resources <</Font <</F 3 0 R>>>>/Contents %d 0 R>>"
        objects.append(b"null" if text is None else page % (len(objects) + 2))
        objects.append(b"<</Length %d>>\nstream\n%s\nendstream" % (len(content), content))
    data, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    size = len(objects) + 1
    ending = b"trailer\n<</Size %d/Root 1 0 R %s>>\nstartxref\n%d\n%%%%EOF\n" % (size, trailer, len(data))
    return data + b"xref\n0 %d\n%s" % (size, table) + ending
