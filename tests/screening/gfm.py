"""What a reader sees, according to GitHub's own parser with raw HTML let through."""

from html.parser import HTMLParser

from cmarkgfm import Options, github_flavored_markdown_to_html


def to_html(markdown):
    options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
    return github_flavored_markdown_to_html(str(markdown), options)


class Page(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.comments, self.text = [], [], ""
        self.html = to_html(markdown)
        self.feed(self.html)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_endtag(self, tag):
        if tag in {"li", "p", "pre"}:
            self.text += "\u200b"  # no phrase runs from one block into the next

    def handle_comment(self, data):
        self.comments.append(data)

    def handle_data(self, data):
        self.text += data

    @property
    def reading(self):
        return self.text.replace("\u200b", "").strip()
