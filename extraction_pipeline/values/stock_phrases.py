"""How shops say whether they have an item. Phrases are regular expressions, in lower case."""

# Say that the item cannot be bought, wherever they stand.
SOLD_OUT = {
    "en": "out[ -]?of[ -]?stock|sold[ -]?out|unavailable|discontinued|no stock|listing has ended",
    "de": "ausverkauft|vergriffen",
    "fr": "(?:en )?rupture(?: de stock)?|(?:stock )?épuisée?s?|indisponibles?",
    "es": "agotad[oa]s?|sin (?:stock|existencias)|fuera de stock",
    "it": "esaurit[oaie]|indisponibile",
    "pt": "esgotad[oa]s?|indispon[ií]vel|sem (?:estoque|stock)|fora de estoque",
    "nl": "uitverkocht",
    "sv": "slutsåld|slut i lager|tillfälligt slut",
    "da, no": "udsolgt|utsolgt|tomt på lager",
    "fi": "loppuunmyyty|(?:tilapäisesti|tuote on) loppu|loppu varastosta",
    "pl": "niedostępn[yae]|wyprzedan[yae]|brak (?:w magazynie|towaru|na stanie|produktu)",
    "cs, sk": "vyprodáno|vypredané|nedostupn[éýáo]",
    "hu": "elfogyott|nincs (?:raktáron|készleten)",
    "ro": "(?:stoc )?epuizat|indisponibil",
    "hr, sr, sl": "rasprodano|rasprodato|razprodano|nedostupan",
    "lv, lt, et": "izpārdots|išparduota|läbi müüdud|laost otsas",
    "ru, uk, bg": "распродан[оа]?|отсутствует|закончился|недоступен|снят с производства|"
    "розпродано|закінчився|відсутній|изчерпан[оа]?",
    "el": "εξαντλήθηκε|εξαντλημένο",
    "tr": "tükendi|stokta yok|mevcut değil",
    "id, ms": "(?:stok )?habis|kehabisan stok",
    "vi": "hết hàng",
    "hi": "स्टॉक में नहीं|अनुपलब्ध|उपलब्ध नहीं",
    "ar": "نفدت? (?:الكمية|المخزون)|نفذت الكمية",
}
SOLD_OUT_UNSPACED = {
    "ja": "在庫切れ|在庫(?:なし|無し|[がは]?ありません)|売り?切れ?|品切れ?|完売|販売終了|入荷待ち",
    "zh": "缺[货貨]|[无無][货貨]|售[罄完]|[无無没沒]有?(?:库存|庫存|现货|現貨)|"
    "[没沒]有[货貨]|已下架|補貨中",
    "ko": "품절|매진|재고 ?없음|판매 ?종료",
    "th": "สินค้าหมด|หมดสต็อก|ไม่มีสินค้า",
}

# Say that it can be bought, unless they are negated.
IN_STOCK = {
    "en": r"in[ -]?stock|only [1-9]\d* (?:\w+ )?left|low stock|limited (?:stock|availability)|"
    "available (?:now|online|immediately)|ready to ship",
    "de": "auf lager|vorrätig|lagernd|sofort (?:lieferbar|verfügbar|versandfertig)",
    "fr, es": "en stock|en existencias?|hay (?:stock|existencias)|últimas unidades",
    "it": "in magazzino|disponibilità immediata|pronta consegna",
    "pt": "em (?:estoque|stock)",
    "nl": "op voorraad|direct leverbaar",
    "sv, da, no": "i lager|på lager",
    "fi": "varastossa",
    "pl": "w magazynie|na stanie|od ręki",
    "cs, sk": "skladem|skladom|na skladě|na sklade",
    "hu": "raktáron|készleten",
    "ro": "[îi]n stoc|stoc limitat",
    "hr, sr, sl": "na zalihi|na stanju|na zalogi",
    "lv, lt, et": "noliktavā|sandėlyje|laos",
    "ru, uk, bg": "в наличии|на складе|[ву] наявності|в наличност",
    "el": "σε απόθεμα|άμεσα διαθέσιμο",
    "tr": "stokta(?: var)?",
    "id, ms": "stok tersedia|ada stok|ready stock",
    "vi": "còn hàng",
    "hi": "स्टॉक में",
}
IN_STOCK_UNSPACED = {
    "ja": r"在庫(?:あり|有り?|わずか|僅か)|残り[1-9]\d*点|残りわずか",
    "zh": "有[货貨]|现货|現貨|有(?:库存|庫存)|(?:库存|庫存)充足",
    "ko": "재고 ?있음|구매 ?가능",
    "th": "มีสินค้า|พร้อมส่ง",
}

# Speak of stock only when they stand alone: "available in three colours" does not.
AVAILABLE = (
    "available|verfügbar|lieferbar|erhältlich|disponibles?|disponibil[ei]?|dispon[ií]vel|"
    "leverbaar|beschikbaar|tillgänglig|tilgængelig|tilgjengelig|saatavilla|dostępn[yae]|"
    "dostupn[éýáo]|dostupan|elérhető|pieejams|доступен|доступно|наличен|διαθέσιμο|mevcut|"
    "tersedia|उपलब्ध|متوفر|متاح"
)
# May stand beside those.
FILLERS = (
    "availability|stock|status|items?|products?|this|is|are|currently|now|still|more|than|units?|"
    "pieces?|pcs|only|last|one|online|verfügbarkeit|artikel|stück|noch|nur|ist|dieser|derzeit|"
    "zurzeit|leider|momentan|aktuell|mehr|disponibilité|produit|article|ce|est|actuellement|plus|"
    "disponibilidad|producto|unidades|está|actualmente|ya|disponibilità|prodotto|pezzi|"
    "attualmente|più|al|momento|produto|produkt|dostępność|товар|temporarily|at|the|moment|sorry|"
    "longer|any|for|purchase|sale|meer|tijdelijk|momenteel"
)
NEGATIONS = (
    r"not|no|none|never|\w+n't|nicht|kein\w{0,2}|pas|non|n'est|não|nao|niet|geen|inte|ej|ikke|ei|"
    "nie|brak|není|nejsou|nem|nincs|nije|nema|ni|nav|nėra|pole|нет|не|немає|нема|няма|δεν|μη|"
    "tidak|không|غير|nu (?:mai )?(?:este|e|sunt|avem)"
)
# The phrase is a wish, a question or a promise, and not a statement about today.
HEDGES = (
    "when|if|once|until|will|soon|expected|check|notify|alert|yet|was|almost|nearly|before|"
    "rarely|usually|(?:on|from|by) (?:\\w+ )?[0-9]\\w*|[0-9]+[./][0-9]+/?[0-9]*|"
    "pre-?order|back-?order|wenn|sobald|falls|bald|voraussichtlich|demnächst|fast|ab|prüfen|"
    "lorsque|quand|dès|bientôt|presque|cuando|pronto|próximamente|casi|quando|presto|quasi|quase|"
    "zodra|binnenkort|bijna|snart|wkrótce|gdy|когда|скоро|почти|"
    "whether|unknown|might|should|"
    "ob|wann|wird|werden|unbekannt|sera|seront|serait|estará|esté|estén|vuelva|sarà|tornerà|"
    "estiver|voltar|wanneer|als|indien|verwacht|när|når|hvis|kun|jos|kiedy|jeśli|będzie|až|když|"
    "bude|amikor|lesz|când|если|будет|коли|буде|όταν|olduğunda|olunca|saat|ketika|jika|khi"
)
# An offer to tell the buyer when the item is back.
WAITING = (
    r"notif\w+|(?:e-?mail|tell|alert|remind|text) me|let me know|wait ?list|waiting list|"
    r"stock alerts?|benachrichtig\w+|informier\w+|(?:pr[ée]ven|avert|alert)(?:ez|ir|ie?)|"
    r"av[ií]s[ae]\w*|avvis\w+|(?:mail|informeer) m(?:e|ij)|meddela|bevaka|besked|ilmoita|"
    r"powiadom\w*|upozorni\w*|hlídat|értesít\w+|anunț\w+|сообщи\w+|уведом\w+|повідом\w+|"
    "haber ver"
)
WAITING_UNSPACED = "通知|お知らせ|提醒|알림|แจ้งเตือน"
# What is unavailable is then a service, and not the item.
SERVICES = "delivery|shipping|pick ?up|collection|chat|payment|livraison|retrait|entrega|consegna"
HEDGES_UNSPACED = r"\?|間近|次第|即[将將]|임박|알림|予約|[预預][售購]"
