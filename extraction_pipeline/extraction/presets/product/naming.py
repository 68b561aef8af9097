"""How developers name the parts of a shop's page. Patterns expect `Box.names`."""

import re

PRICE = re.compile(
    r"pric(?:e|ing)|\bprix|preis|precio|prezz|\bpreco|prijs|\bcena|\bpret\b|fiyat|\bprc"
)
CURRENT_PRICE = re.compile(
    r"\b(?:sale|sell|selling|sales|special|final|current|now|our|new|offer|deal|promo\w*|actual"
    r"|reduced|discounted|main|primary|buy) ?(?:box )?price"
    r"|price ?(?:item )?(?:sale|sell|special|final|current|now|our|new|promo|actual|reduced|main)"
)
FORMER_PRICE = re.compile(
    r"\b(?:old|was|orig\w*|previous|prev|before|former|compare(?: at)?|market) ?(?:product )?price"
    r"|(?<!product )\blist ?price(?!s)|price ?(?:old|was|orig|prev|before|compare)"
    r"|\b(?:m?s?rrp|msrp|mrp|uvp|was|old|compare at)\b"
)
# The price itself on a product that is not on sale, and the former price on one that is.
REGULAR_PRICE = re.compile(
    r"\b(?:regular|normal|standard|retail|base|full) ?price"
    r"|price ?(?:item )?(?:regular|normal|standard)"
)
NOT_THE_PRICE = re.compile(
    r"(?<!free )\b(?:shipping|ship|delivery|postage)\b|\b(?:you ?save|save|savings?|coupon|voucher"
    r"|instal+ments?|monthly|financ\w+|per unit|ppu|warranty|subtotal|deposit|ecotax|cashback"
    r"|loyalty|converted|conv|filter|facet)\b"
)
ASIDE = re.compile(
    r"related|recomm[ae]nd|\brecos?\b|similar|\b(?:up|cross) ?sell|\balso\b|recently|sponsored"
    r"|bought together|\bmini ?(?:cart|basket|bag)|\bcart (?:drawer|dropdown|summary|preview)"
    r"|\b(?:header|top) (?:cart|basket)|\bmega ?menu|\bnavbar|\bnav\b|(?:site|page|main) footer"
    r"|^footer|breadcrumb|cookie|newsletter|\bmodal\b|\bpopup\b|\bcomparison\b|\breviews\b"
    r"|\bfacets?\b|\bfilters\b|price (?:filter|slider)"
)
PRODUCT = re.compile(r"produ[ck]t|\bpdp\b|\bgoods\b")
NAME = re.compile(r"name\b|title\b")
STOCK = re.compile(r"stock|availab|inventory|sold ?out|disponib|verf.gbar")
# Stock that is told of one size or one branch, and badges that style sheets show when they apply.
PART_OF_STOCK = re.compile(
    r"swatch|\bvariants?\b|\boptions?\b|\bstores?\b|pick ?up|badge|tooltip|legend|filter"
    r"|\bsizes?\b(?! (?:x*s|sm|md?|x*l|lg|base|mini|small|medium|large|big|extra)\b)"  # not of type
)
NOT_A_PRODUCT_IMAGE = re.compile(r"logo|icon|badge|flag|sprite|avatar|rating|banner")
REMARK = re.compile(r"badge|\btag\b|\bsr only|visually ?hidden|screen ?reader|clipped")
WRAPPER = re.compile(r"\b(?:with|has|no)\b")
PRODUCT_NAME = re.compile(r"(?:produ[ck]t|pdp|goods|item) ?(?:name|title|detail|info)|^product\b")
