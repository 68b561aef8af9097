"""How shops word things for buyers, in many languages. Patterns expect lower-case text."""

import re


def _any(words: str, unspaced: str, before: str = "", after: str = "") -> re.Pattern[str]:
    """Alternatives, separated by commas. `words` must start a word, and `unspaced` need not."""
    spaced, joined = ("|".join(map(str.strip, part.split(","))) for part in (words, unspaced))
    return re.compile(rf"{before}(?:(?<![^\W\d])(?:{spaced})|{joined}){after}")


BUY = _any(
    r"""add to (?:my |shopping )?(?:cart|bag|basket|trolley), buy(?: it)? now, buy$, pre-?order,
    order now, place bid, in den (?:warenkorb|einkaufswagen), (?:jetzt |sofort.)?kaufen,
    ajouter au panier, j'achète, acheter,
    (?:añadir|agregar) a(?:l| la| mi) (?:carr|cesta|bolsa), comprar,
    adicionar (?:ao|à) (?:carrinho|cesto|sacola), aggiungi al carrello, acquista,
    compra(?:lo)? (?:ora|subito), in (?:de |het )?winkel(?:wagen|mand), bestel(?:len)?$,
    (?:dodaj )?do koszyka, kup teraz, do košík, koupit, kúpiť, kosárba, adaug[aă] [iî]n co[sșş],
    cumpără, (?:dodaj )?[uv] (?:košaric|korpu), kupi$, lägg i (?:varu|kund), köp, kjøp, køb,
    (?:læg|legg) i (?:kurv|handle|indkøb), lisää (?:ostos)?koriin, lisa (?:ostu)?korvi,
    (?:pievienot|ielikt) groz, pirkt, į krepšelį, sepete ekle, satın al,
    (?:добавить )?в корзину, купит[ьи], (?:до|в) кошик, добави в колич, купи$,
    (?:προσθήκη )?στο καλάθι, αγορά$, beli\b, (?:tambah|masukkan) (?:ke )?keranjang,
    thêm vào giỏ, mua ngay""",
    """カートに(?:入れる|追加), (?:買い物)?かごに(?:入れる|追加), 購入手続き,
    [加放]入[购購]物[车車], 立即[购購][买買], 直接購買, 장바구니 ?담기, 바로 ?구매, 구매하기,
    .?[أا]ضف (?:إلى|الى|ل), اشتر, הוס(?:ף|פה) לסל, (?:เพิ่ม|หยิบ)(?:ลง|ใส่|ไปยัง), ซื้อเลย,
    افزودن به سبد""",
)
AVAILABLE = _any(
    "(?:un)?availab, (?:in)?disponi, verfügbar, beschikbaar, (?:nie)?dost[eęu]p", "доступ"
)
# These stand before an amount.
FORMER_PRICE = _any(
    r"""was\b, list price, m?s?rrp, msrp, m\.?r\.?p, orig(?:inal|\.), reg(?:ular|\.),
    compare at, (?:retail|old|previous|normal|typical) price, before\b, uvp, statt, vorher,
    bisher, ursprünglich, unverb,
    prix (?:conseillé|barré|initial|d'origine|de vente initial|public), ancien prix, avant\b,
    au lieu de, antes\b, pvpr, precio (?:anterior|normal|recomendado|habitual|de lista), de:,
    prezzo (?:consigliato|di listino|precedente), listino, anziché, adviesprijs, normale prijs,
    cena (?:regularna|katalogowa), stara cena, původní, běžná cena, pre[tț] vechi, prp\b,
    ord\. ?pris, førpris, ovh, старая цена, стара ціна, eski fiyat, piyasa""",
    """原[价價], 定[价價価], 市[场場]?[价價], 建[议議]售[价價], 参考価格, 通常価格, 希望小売,
    정가, 정상가, 소비자가""",
)
NOT_THE_PRICE = _any(
    r"""shipping, delivery, postage, save\b, saving, discount:?$, coupon, voucher, cash ?back,
    deposit, (?:sub)?total\b(?! price), over\b, above, under\b, up to, spend, orders?\b, fee\b,
    warranty, protection, instal+ment, payments? of, emi\b, approx, import charges,
    gift (?:card|wrap), unit price, lowest price, versand, lieferung, spar(?:en|st), ersparnis,
    pfand, grundpreis, gutschein, ca\.$, niedrigster, livraison, frais, [ée]conomi[sz], dont\b,
    éco-?part, dès\b, environ, env[ií]o, ahorr, cuotas?, frete, parcelas?, spedizione, consegna,
    risparmi, circa, verzend, bespaar, dostaw, wysyłk, oszczędz, rat[ayei]\b, najniższa,
    doprava, ušetří, szállítás, livrare, fra[kg]t, toimitus, kargo, taksit, доставк, эконом,
    скидк, выгода, рассрочк, кредит, бонус, \d+ ?x(?: de)?$""",
    """送料, 配送, [运運][费費], [节節现現]省, [满滿], 分期, 每期, =$, ポイント, 배송, 적립,
    쿠폰, شحن, توصيل, وفر""",
)
PRICE_LABEL = _any(
    r"""price, now\b, preis, jetzt, prix, precio, ahora, prezzo, preço, por:, prijs, pris,
    hinta, cena, cijena, kaina, pre[tț]\b, ár\b, fiyat, цена, ціна, τιμή, harga, giá\b""",
    "価格, [价價], 판매가, 할인가, 가격, سعر, מחיר, ราคา",
)
# These stand right after an amount.
NOT_THE_PRICE_AFTER = _any(
    r"""(?:for |standard |flat |de |di )?(?:shipping|delivery|postage|livraison|env[ií]o),
    (?:di )?spedizione,
    off\b, discount, coupon, voucher, cash ?back, deposit, saving, or more,
    and (?:up|over|above), versand(?!kostenfrei), rabatt, gespart, sparen, pfand, verzend,
    korting, de (?:réduction|remise|descuento|frais), d'(?:achat|éco), di sconto, p/?m\b,
    monthly, mtl, в месяц,
    (?:/|per|a|pro|par|al|por|x) ?\d* ?(?:mo\b|month|week|monat|mois|m[eê]se?\b|maand|mies|мес),
    (?:/|per |pro |je |le ) ?(?:\d+ ?)?(?:kg|g|l|ml|cl|lb|oz|fl|ounce|count|lit(?:re|er)|кг)\b""",
    "以上, 引き, 이상, 할인$, 적립",
    before=r"[ )]*",
)
WITHOUT_TAX = _any(
    r"""ex(?:cl?)?\.? ?(?:vat|tax|gst|btw|moms), excluding, netto?\b, ht\b,
    (?:zzgl|exkl|ohne)\.? (?:mwst|moms), sin iva, \+ ?iva, bez (?:dph|vat|pdv)""",
    "税抜, 未稅",
)
OTHER_PRODUCTS = _any(
    r"""related, similar, you (?:may|might) (?:also )?like, customers (?:who|also), recommended,
    recently viewed, frequently bought, people (?:who|also), sponsored, ähnliche,
    kunden kauften, das könnte, zuletzt angesehen, (?:produits|articles) similaires,
    vous aimerez, productos (?:relacionados|similares), también te,
    prodotti (?:correlati|simili), potrebbe(?:ro)?, produtos relacionados, gerelateerde,
    podobn[eé], похожие, с этим товаром""",
    "関連商品, おすすめ, 相[关關]商品, 猜你喜[欢歡], 추천 ?상품",
)
_NUMBER = r"(?:number|no\b|nr\b|code|id\b|#)"
SKU_LABEL = _any(
    rf"""sku(?: {_NUMBER})?,
    (?:item|product|article|art\.?|stock|catalog(?:ue)?|style|listing|ad) ?{_NUMBER},
    art(?:ikel|\.)?[ -]?(?:nummer|nr), (?:bestell|produkt|vare|product)-?(?:nummer|nr),
    r[ée]f(?:[ée]rence|erencia|erência)?\b, code (?:article|produit),
    numéro (?:de l'objet|d'article), c[oó]d(?:igo|ice|\.)?(?: d[eo]l?)? (?:pro\w+|art\w+),
    c[oó]d(?:igo|ice)?\b, numero (?:articolo|oggetto), k[oó]d (?:produktu|towaru|zboží|tovaru),
    nr (?:ref|kat)\w*, indeks, cikkszám, šifra(?: (?:artikla|proizvoda))?,
    tuote(?:numero|koodi), tootekood, (?:preces|prekės) koda?s, (?:ürün|stok) kodu, артикул,
    код(?: товар[ау])?, κωδικός(?: προϊόντος)?, mã sản phẩm, kode produk""",
    """商品(?:番号|コード|[编編][号號]|[货貨][号號]), 品番, [货貨][号號], 상품 ?(?:번호|코드),
    מק"ט, رمز المنتج, รหัสสินค้า""",
    after=r"[ .:：#°№]*",
)
GTIN_LABEL = _any(
    r"(?:gtin|ean|upc|isbn|jan)(?:-?1[234])?(?:[ -]code)?, barcode, штрих-?код",
    "janコード",
    after=r"[ .:：#]*",
)
BRAND_LABEL = _any(
    r"brand, marke, marque, marca, merk, marka, značka, márka, varumärke, бренд, thương hiệu",
    "ブランド, 品牌, 브랜드",
    after=r"(?: ?[:：] ?|$)",
)
RANGE = _any("to, bis, à, a, tot, do, до, till", "[-–—~〜]", after="$")
