"""Addresses: resolved as a browser does, and without the parts that only track visitors."""

import re

from ada_url import join_url, normalize_url

# Left out on purpose: `ref`, `id`, `tag`, `source` and the like, which on some sites name the item.
_TRACKING_NAMES = """
    gclid gclsrc dclid gbraid wbraid gad_source gad_campaignid srsltid fbclid msclkid yclid ttclid
    twclid igshid igsh li_fat_id epik irclickid irgwc cjevent awc sscid rb_clickid clickid click_id
    mc_cid mc_eid mkt_tok _ga _gl _hsenc _hsmi __hstc __hssc __hsfp hsctatracking vero_id _kx
    _openstat s_kwcid ef_id ref_ ref_src spm scm _trksid _trkparms _pos _sid _ss _psq _fid
    pr_prod_strat pr_rec_id pr_rec_pid pr_ref_pid pr_seq
    sessionid session_id sessid phpsessid jsessionid oscsid zenid cfid cftoken
    csrf csrf_token csrftoken _csrf
"""
_TRACKING = frozenset(_TRACKING_NAMES.split())
_TRACKING_PREFIXES = ("utm_", "pd_rd_", "pf_rd_", "mtm_", "pk_c", "hsa_", "aspsessionid")
# Beside a `/ref=` path segment, these describe the search that led to the item.
_REFERRAL = frozenset("ref qid sr keywords crid sprefix dib dib_tag content-id _encoding".split())
_REFERRAL_SEGMENT = re.compile(r"/ref=[^/]*(?:/[0-9]{3}-[0-9]{7}-[0-9]{7})?$")
_PATH_SESSION = re.compile(
    r";(?:jsessionid|phpsessid|sid)=[^/;]*|/\(S\([a-z0-9]+\)\)", re.IGNORECASE
)
# A short number, as in `story?sid=4711`, names an item; a token names a session.
_ITEM_NUMBER = re.compile(r"[0-9]{1,9}")
_MARKDOWN_LINK = re.compile(r"!?\[.*\]\(<?([^\s<>]*)>?(?: \"[^\"]*\")?\)|<([^\s<>]*)>")
_MARKDOWN_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")


def resolve_url(href: str, base: str) -> str | None:
    """The absolute form of an address in any scheme; None if a browser would refuse it."""
    try:
        return join_url(base, href)
    except ValueError:
        pass
    try:
        return normalize_url(href)  # the base is missing, or is a file's path
    except ValueError:
        return None


def clean_url(url: str) -> str:
    """Without tracking parts. All else keeps its order and spelling."""
    if "=" not in url and "(" not in url:
        return url
    address, hash_sign, fragment = url.partition("#")
    path, _, query = address.partition("?")
    path, referred = _REFERRAL_SEGMENT.subn("", _PATH_SESSION.sub("", path))
    pairs = query.split("&")
    kept = [pair for pair in pairs if pair and not _tracks(pair)]
    if referred and "/dp/" in path:
        kept = [pair for pair in kept if pair.partition("=")[0] not in _REFERRAL]
    if fragment.startswith((":~:", "utm_", "xtor=")):
        hash_sign = fragment = ""
    return path + ("?" + "&".join(kept) if kept else "") + hash_sign + fragment


def unescape_url(text: str) -> str:
    """An address that was copied out of Markdown, without its escapes and link syntax."""
    if text.startswith(("[", "![", "<")) and (link := _MARKDOWN_LINK.fullmatch(text)):
        text = link[1] or link[2] or ""
    if "\\" in text:
        text = _MARKDOWN_ESCAPE.sub(r"\1", text)
    return text.replace("&amp;", "&")


def _tracks(pair: str) -> bool:
    name, _, value = pair.partition("=")
    name = name.lower()
    if name == "sid":
        return not _ITEM_NUMBER.fullmatch(value)
    return name in _TRACKING or name.startswith(_TRACKING_PREFIXES)
