"""Cards in the styles of common shop software.

Each has a card, and what stands at its `{prices}` on an ordinary day and in a sale. `{now}` and
`{was}` are whole units, to which a style adds cents of 50 and 90.
"""

from typing import NamedTuple


class Style(NamedTuple):
    card: str
    plain: str
    reduced: str
    language: str = "en"
    grid: str = '<div class="grid">{}</div>'


def dawn_prices(state, regular, struck):
    return f"""<div class="price {state}"><div class="price__container"><div class="price__regular">
    <span class="visually-hidden">Regular price</span>
    <span class="price-item price-item--regular">{regular}</span></div>
    <div class="price__sale"><span class="visually-hidden">Regular price</span>
    <span><s class="price-item price-item--regular">{struck}</s></span>
    <span class="visually-hidden">Sale price</span>
    <span class="price-item price-item--sale price-item--last">{regular}</span></div>
    <small class="unit-price caption hidden"><span class="visually-hidden">Unit price</span>
    <span class="price-item"><span></span> / per</span></small></div></div>"""


def woo_amount(sum_):
    sign = '<span class="woocommerce-Price-currencySymbol">£</span>'
    return f'<span class="woocommerce-Price-amount amount"><bdi>{sign}{sum_}</bdi></span>'


def magento_price(kind, label, sum_):
    return f"""<span class="price-container price-final_price tax weee">{label}
    <span data-price-type="{kind}" class="price-wrapper"><span class="price">${sum_}</span></span>
    </span>"""


STYLES = {
    "shopify": Style(
        """<li class="grid__item"><div class="card-wrapper product-card-wrapper"><div class="card">
        <div class="card__inner"><div class="card__media"><img src="{image}" alt="{name}"></div>
        <div class="card__content"><h3 class="card__heading"><a href="{url}">{name}</a></h3></div>
        </div><div class="card__content"><div class="card__information">
        <h3 class="card__heading h5"><a href="{url}" class="full-unstyled-link">{name}</a></h3>
        <div class="card-information"><span class="visually-hidden">Vendor:</span>
        <div class="caption-with-letter-spacing light">Northwind</div>{prices}</div></div>
        <div class="quick-add"><button>Add to cart <span class="sold-out-message hidden">Sold out
        </span></button></div></div></div></div></li>""",
        dawn_prices("", "${now}.50 USD", ""),
        dawn_prices("price--on-sale", "${now}.50 USD", "${was}.90 USD"),
        grid='<ul id="product-grid" class="grid product-grid">{}</ul>',
    ),
    "shopify, with badges that a style sheet shows": Style(
        """<li class="grid__item"><div class="grid-view-item product-card">
        <a class="grid-view-item__link" href="{url}"><span class="visually-hidden">{name}</span></a>
        <img src="{image}" alt=""><div class="h4 product-card__title" aria-hidden="true">{name}
        </div><dl class="price">{prices}<div class="price__badges">
        <span class="price__badge price__badge--sale" aria-hidden="true">Sale</span>
        <span class="price__badge price__badge--sold-out">Sold out</span></div></dl></div></li>""",
        '<dt><span class="visually-hidden">Regular price</span><dd>${now}.50</dd>',
        """<dt><span class="visually-hidden">Sale price</span><dd>${now}.50
        <dt><span class="visually-hidden">Regular price</span><dd><s>${was}.90</s></dd>""",
        grid="<ul>{}</ul>",
    ),
    "woocommerce": Style(
        """<li class="product type-product post-{n} status-publish instock product_cat-kitchen">
        <a href="{url}" class="woocommerce-LoopProduct-link"><img src="{image}" alt="">
        <h2 class="woocommerce-loop-product__title">{name}</h2>
        <div class="star-rating" role="img"><span>Rated <strong>4.50</strong> out of 5</span></div>
        {prices}</a><a href="?add-to-cart={n}" class="button" rel="nofollow">Add to basket</a>""",
        f'<span class="price">{woo_amount("{now}.50")}</span>',
        f"""<span class="onsale">Sale!</span><span class="price">
        <del aria-hidden="true">{woo_amount("{was}.90")}</del>
        <span class="screen-reader-text">Original price was: £{{was}}.90.</span>
        <ins aria-hidden="true">{woo_amount("{now}.50")}</ins>
        <span class="screen-reader-text">Current price is: £{{now}}.50.</span></span>""",
        grid='<ul class="products columns-4">{}</ul>',
    ),
    "woocommerce, with a category first": Style(
        """<div class="product-small col has-hover product"><div class="box-image">
        <a href="{url}" aria-label="{name}"><img src="{image}"></a>
        <a class="quick-view" href="#quick-view">Quick View</a></div><div class="box-text">
        <p class="category uppercase is-smaller">Kitchen and dining {n}</p>
        <p class="name product-title"><a href="{url}">{name}</a></p>
        <div class="price-wrapper"><span class="price">{prices}</span></div></div></div>""",
        woo_amount("{now}.50") + ' <small class="woocommerce-price-suffix">incl. VAT</small>',
        f"<del>{woo_amount('{was}.90')}</del> <ins>{woo_amount('{now}.50')}</ins>",
    ),
    "magento": Style(
        """<li class="item product product-item"><div class="product-item-info">
        <a href="{url}" class="product photo"><img src="{image}" alt="{name}"></a>
        <div class="product details"><strong class="product name product-item-name">
        <a class="product-item-link" href="{url}">{name}</a></strong>
        <div class="product-reviews-summary"><span class="label">Rating:</span> <span>60%</span>
        <div class="reviews-actions"><a href="{url}#reviews">3 <span>Reviews</span></a></div></div>
        <div class="price-box price-final_price">{prices}</div><form><button>Add to Cart</button>
        </form><a href="#" class="action towishlist">Add to Wish List</a></div></div></li>""",
        magento_price("finalPrice", '<span class="price-label">As low as</span>', "{now}.50"),
        f"""<span class="special-price">{magento_price("finalPrice", "Special Price", "{now}.50")}
        </span><span class="old-price">{magento_price("oldPrice", "Regular Price", "{was}.90")}
        </span>""",
        grid='<ol class="products list items product-items">{}</ol>',
    ),
    "prestashop": Style(
        """<div class="js-product product"><article class="product-miniature"><div
        class="thumbnail">
        <a href="{url}"><img src="{image}" alt="{name}"></a><div class="highlighted-informations">
        <a class="quick-view" href="#"><i class="material-icons search">&#xE8B6;</i> Aperçu rapide
        </a><div class="variant-links"><a href="{url}-1#/blanc" class="color" title="Blanc"></a>
        </div></div><div class="product-description"><h2 class="h3 product-title">
        <a href="{url}">{cut}...</a></h2><div
        class="product-price-and-shipping">{prices}</div></div>
        <ul class="product-flags"><li
        class="product-flag new">Nouveau</ul></div></article></div>""",
        '<span class="price" aria-label="Prix">{now},50&nbsp;€</span>',
        """<span class="regular-price" aria-label="Prix de base">{was},90&nbsp;€</span>
        <span class="discount-amount discount-product">-10,40&nbsp;€</span>
        <span class="price" aria-label="Prix">{now},50&nbsp;€</span>""",
        "fr",
    ),
    "opencart": Style(
        """<div class="product-layout"><div class="product-thumb"><div class="image"><a
        href="{url}">
        <img src="{image}" alt="{name}"></a></div><div class="caption"><h4><a
        href="{url}">{name}</a>
        </h4><p>Made to last for many years, with free returns and a $5 voucher in the box..</p>
        <p class="price">{prices} <span class="price-tax">Ex Tax: $9.00</span></p></div>
        <button><span class="hidden-xs">Add to Cart</span></button></div></div>""",
        "${now}.50",
        '<span class="price-new">${now}.50</span> <span class="price-old">${was}.90</span>',
    ),
    "shopware": Style(
        """<div class="cms-listing-col" role="listitem"><div class="card product-box">
        <div class="product-image-wrapper"><a href="{url}" title="{name}"><img src="{image}"></a>
        </div><div class="product-info"><a href="{url}" class="product-name" title="{name}">{name}
        </a><div class="product-description">Hält viele Jahre, und passt in jede Küche.</div>
        <div class="product-price-info"><p class="product-price-unit">
        <span class="product-unit-label">Inhalt:</span> <span class="price-unit-content">5 Liter
        </span> <span class="price-unit-reference">(3,10&nbsp;€* / 1 Liter)</span></p>
        <div class="product-price-wrapper"><div class="product-cheapest-price"><div>Varianten ab
        <span class="product-cheapest-price-price">9,00&nbsp;€*</span></div></div>{prices}</div>
        </div><a href="{url}" class="btn" title="Details">Details</a></div></div></div>""",
        '<span class="product-price">{now},50&nbsp;€*</span>',
        """<span class="product-price with-list-price">{now},50&nbsp;€* <span class="list-price">
        <span class="list-price-price">{was},90&nbsp;€*</span>
        <span class="list-price-percentage">(20.5% gespart)</span></span></span>""",
        "de",
    ),
    "bigcommerce": Style(
        """<li class="product"><article class="card"><figure class="card-figure">
        <a href="{url}" aria-label="{name}, ${now}.50"><img src="{image}" alt="{name}"></a>
        <figcaption><button class="quickview">Quick view</button><label>Compare
        <input type="checkbox"></label><a href="/cart.php?action=add&product_id={n}">Add to Cart</a>
        </figcaption></figure><div class="card-body"><p class="card-text">Northwind</p>
        <h3 class="card-title"><a href="{url}">{name}</a></h3><div class="card-text">{prices}
        <div class="price-section price-section--withoutTax"><span class="price-now-label">Now:
        </span><span class="price
        price--withoutTax">${now}.50</span></div></div></div></article>""",
        "",
        """<div class="price-section price-section--withoutTax non-sale-price--withoutTax">Was:
        <span class="price price--non-sale">${was}.90</span></div>""",
        grid='<ul class="productGrid">{}</ul>',
    ),
    "salesforce": Style(
        """<div class="col-6"><div class="product" data-pid="{n}"><div class="product-tile">
        <div class="image-container"><a href="{url}"><img src="{image}" alt="{name}"></a>
        <a class="quickview" href="/Product-ShowQuickView?pid={n}"
        title="Quick View for {name}"></a>
        </div><div class="color-swatches"><a href="{url}?color=red"><img class="swatch" alt="Red"
        src="/red.jpg"></a></div><div class="pdp-link"><a class="link" href="{url}">{name}</a></div>
        <div class="price">{prices}<span class="sales"><span class="value">${now}.50</span></span>
        </div></div></div></div>""",
        "",
        """<del><span class="strike-through list"><span class="value"><span class="sr-only">Price
        reduced from</span> ${was}.90 <span class="sr-only">to</span></span></span></del>""",
    ),
    "wix": Style(
        """<li data-hook="product-list-grid-item"><div class="ETPbIy"><a href="{url}"
        class="AJctir">
        <img src="{image}" alt=""></a><button class="sOpAk">Quick View</button>
        <a href="{url}" class="JPDEZd"><p class="sGgLz" data-hook="product-item-name">{name}</p>
        <div class="UqnnNN">{prices}</div></a></div></li>""",
        '<span class="iI5avH">Price</span><span class="cfpn1d">${now}.50</span>',
        """<span class="iI5avH">Regular Price</span><span class="DlHYV3">${was}.90</span>
        <span class="iI5avH">Sale Price</span><span class="e2AqDU">${now}.50</span>""",
        grid="<ul>{}</ul>",
    ),
    "squarespace": Style(
        """<div class="grid-item hentry author-northwind"><a class="grid-item-link" href="{url}"
        aria-label="{name}"></a><figure><img data-src="{image}" alt="DSC_{n}.jpg"></figure>
        <section class="grid-meta-wrapper"><div class="grid-title">{name}</div>
        <div class="grid-prices"><div class="product-price">{prices}</div></div></section></div>""",
        "from ${now}.50",
        """<span class="visually-hidden">Sale Price:</span>${now}.50
        <span class="visually-hidden">Original Price:</span>
        <span class="original-price">${was}.90</span>""",
    ),
    "tailwind": Style(
        """<div class="group relative"><img src="{image}" alt="Seen from the front, on a table.">
        <div class="mt-4 flex justify-between"><div><h3 class="text-sm text-gray-700">
        <a href="{url}"><span class="absolute inset-0"></span>{name}</a></h3>
        <p class="mt-1 text-sm text-gray-500">Black</p></div>{prices}</div></div>""",
        '<p class="text-sm font-medium">$<!-- -->{now}.50</p>',
        """<div class="flex gap-2"><p class="text-red-600">$<!-- -->{now}.50</p>
        <p class="text-gray-400 line-through">$<!-- -->{was}.90</p></div>""",
    ),
    "generated class names": Style(
        """<a class="css-1x{n}f" href="{url}"><div class="css-9a"><img src="{image}" alt=""></div>
        <div class="css-k3"><span class="css-b1">Northwind</span><span class="css-t7">{name}</span>
        <div class="css-p0">{prices}</div><span class="css-r2">4.{n}</span><span>(1{n})</span></div>
        </a>""",
        '<span class="css-n4">{now},50 zł</span>',
        """<span class="css-n5">{now},50 zł</span><p>Cena regularna: <span>{was},90 zł</span></p>
        <p>Najniższa cena z 30 dni przed obniżką: <span>{now},99 zł</span></p>""",
        "pl",
    ),
    "a brand as the heading": Style(
        """<article class="tile"><a href="{url}"><img src="{image}" alt="{name}"></a>
        <h3 class="tile-brand"><a href="/brands/{n}">Maker {n}</a></h3>
        <a class="tile-text" href="{url}">{name}</a><div>{prices}</div>
        <p>or 4 payments of $3.10 with Afterpay</p><p>Free delivery over $50</p></article>""",
        "<span>${now}.50</span>",
        "<span>Now ${now}.50</span> <span>Was ${was}.90</span> <span>Save $10.40</span>",
    ),
    "a marketplace": Style(
        """<div class="s-result-item"><a href="{url}"><img src="{image}" alt="{name}"></a>
        <h2><a href="{url}"><span>{name}</span></a></h2><span>4.5 out of 5 stars</span>
        <a href="{url}#reviews">1,20{n}</a><span>1K+ bought in past month</span><a href="{url}">
        <span class="a-price"><span class="a-offscreen">${now}.50</span><span aria-hidden="true">
        <span class="a-price-symbol">$</span><span class="a-price-whole">{now}<span>.</span></span>
        <span class="a-price-fraction">50</span></span></span>
        <span>($0.42/Ounce)</span>{prices}</a>
        <div>$4.99 delivery Tue, May 7</div><div>More Buying Choices <span>$8.00</span>
        <a href="/offers/{n}">(3 used &amp; new offers)</a></div></div>""",
        "",
        'List: <span class="a-price" data-a-strike="true">${was}.90</span>',
    ),
    "nopcommerce": Style(
        """<div class="item-box"><div class="product-item"><div class="picture"><a href="{url}"
        title="Mostra i dettagli di {name}"><img src="{image}" alt="Immagine di {name}"></a></div>
        <h2 class="product-title"><a href="{url}">{cut}…</a></h2><div class="prices">{prices}
        <span class="price actual-price">€ {now},50</span></div></div></div>""",
        "",
        '<span class="price old-price">€ {was},90</span>',
        "it",
    ),
    "vtex": Style(
        """<div class="vtex-search-result-3-x-galleryItem"><section><a href="{url}"><article>
        <img src="{image}" alt="{name}"><h3 class="vtex-product-summary-2-x-productNameContainer">
        <span class="vtex-product-summary-2-x-productBrand
        vtex-product-summary-2-x-brandName">{name}
        </span></h3>{prices}<span class="vtex-product-price-1-x-sellingPrice"><span>R$</span>
        <span>&nbsp;</span><span class="currencyInteger">{now}</span><span>,</span><span
        class="currencyFraction">50</span></span><div>ou 3x de R$ 4,10 sem juros</div>
        <button>Comprar</button></article></a></section></div>""",
        "",
        '<span class="vtex-product-price-1-x-listPrice">De R$ {was},90</span> Por',
        "pt",
    ),
    "bitrix": Style(
        """<div class="product-item-container"><a class="product-item-image-wrapper" href="{url}"
        title="{name}"><img src="{image}"></a><div class="product-item-title"><a href="{url}">{name}
        </a></div><div class="product-item-price-container">{prices}
        <span class="product-item-price-current">{now},50 руб.</span></div>
        <a class="btn" href="javascript:void(0)">В корзину</a></div>""",
        "",
        '<span class="product-item-price-old">{was},90 руб.</span>',
        "ru",
    ),
    "a table of products": Style(
        """<tr class="productListing-odd"><td><a href="{url}"><img src="{image}" alt="{name}"></a>
        <td><a href="/maker?id={n}">Northwind Trading Company {n}</a><td><a href="{url}">{name}</a>
        <td>{prices}<td><a href="?action=buy_now&products_id={n}">Buy Now</a>""",
        "${now}.50",
        '<s>${was}.90</s> <span class="productSpecialPrice">${now}.50</span>',
        grid="<table><tr><th><th>Manufacturer<th>Product Name<th>Price<th>Buy Now{}</table>",
    ),
    "a table with a column for each price": Style(
        """<tr><td><img src="{image}"><td>AB-10{n}<td><a href="{url}">{name}</a>{prices}
        <td>${now}.50<td>$4.90""",
        "<td>",
        "<td>${was}.90",
        grid="<table><tr><th><th>Code<th>Item<th>RRP<th>Our price<th>Shipping{}</table>",
    ),
    "a table for layout": Style(
        """<td align="center"><a href="{url}"><img src="{image}"></a><br><font size="2">
        <a href="{url}"><b>{name}</b></a><br>{prices}</font></td>""",
        "Price: ${now}.50",
        "List Price: ${was}.90<br>Our Price: ${now}.50<br>You Save: $10.40",
        grid="<table><tr>{}</table>",
    ),
    "custom elements": Style(
        """<product-card class="product-card"><div class="product-card__figure"><a href="{url}">
        <img src="{image}" alt="{name}"></a><button>+ Quick add</button></div>
        <a href="/collections/vendors?q=Maker{n}" class="smallcaps">Maker {n}</a>
        <a href="{url}" class="h6">{name}</a><price-list class="price-list">
        <sale-price><span class="sr-only">Sale price</span>{now},50 kr</sale-price>{prices}
        </price-list><fieldset><input
        type="radio"><label>Svart</label></fieldset></product-card>""",
        "",
        "<compare-at-price>{was},90 kr</compare-at-price>",
        "sv",
    ),
    "a sale that only the names tell": Style(
        """<div class="tile"><a href="{url}"><img src="{image}"><span
        class="tile-name">{name}</span>
        </a>{prices}</div>""",
        '<div class="product-price">${now}.50</div>',
        """<div aria-label="current price ${now}.50, original price ${was}.90">
        <div class="product-price is--current-price">${now}.50</div>
        <div class="product-price is--striked-out">${was}.90</div></div>""",
    ),
    "both prices with tax and without": Style(
        """<div class="artikel"><a href="{url}"><img src="{image}"></a><p class="subtitle">Nieuw in
        het assortiment, nummer {n}</p><a href="{url}">{name}</a><div class="prijs">{prices}
        <span>€ 9,10 excl. btw</span><br><span>€ {now},50 incl. btw</span></div></div>""",
        "",
        "<span>Adviesprijs € {was},90</span><br>",
        "nl",
    ),
}
