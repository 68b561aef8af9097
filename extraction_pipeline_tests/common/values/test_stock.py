import pytest

from extraction_pipeline.common.values import InvalidValue, Locale, read_stock
from extraction_pipeline_tests.common.values.reading import read

IN_STOCK = """
    In Stock.; https://schema.org/InStock; IN_STOCK; Only 3 left in stock - order soon;
    Availability: available; In stock (22 available); In stock: 5; Auf Lager; Sofort lieferbar;
    En stock; Plus que 2 en stock; Disponibile; Op voorraad; Dostępny; Skladem; În stoc;
    В наличии; Stokta var; 在庫あり; 有货; 재고 있음; Còn hàng; In stock, no delivery fee;
    Only 2 left in stock (more on the way).
"""
SOLD_OUT = """
    Out of stock; http://schema.org/OutOfStock; SOLD OUT; Not in stock; Currently unavailable.;
    No longer available; This item isn't available; 0 in stock; In stock: no; In stock: 0;
    Nicht auf Lager; Derzeit nicht verfügbar; Nicht mehr lieferbar; Rupture de stock;
    N'est plus disponible; Plus en stock; No disponible; Non disponibile; Niet op voorraad;
    Ej i lager; Brak w magazynie; Niedostępny; Není skladem; Нет в наличии; Немає в наявності;
    Stokta yok; 在庫なし; 没有货; 暂无现货; 품절; Hết hàng; غير متوفر; ไม่มีสินค้า;
    Out of stock. Notify me when back in stock
"""
UNKNOWN = """
    Ask in store; Add to cart; Available in three colours; Notify me when in stock; Pre-order;
    https://schema.org/PreOrder; Back in stock soon; In stock on 5 March; Almost sold out;
    Not sold out; Bald wieder auf Lager; Lieferbar ab 3. Mai; In stock:; In stock?;
    In stock. Out of stock.; Check availability; Rarely in stock; Delivery unavailable;
    売り切れ間近; Available 12/05;
    Ob und wann dieser Artikel wieder vorrätig sein wird, ist unbekannt.; Back in stock? Email me;
    We don't know when or if this item will be back in stock.; Back in stock notification;
    Get notified, back in stock; Benachrichtigen Sie mich, wenn der Artikel auf Lager ist;
    Prévenez-moi du retour en stock; Avísame si vuelve a estar en stock; 有货时通知我;
    Mail mij als dit weer op voorraad is; Meddela mig när varan finns i lager;
    Powiadom, kiedy będzie w magazynie; Сообщить, что товар в наличии
"""


@pytest.mark.parametrize(
    ("phrase", "verdict"),
    [
        (phrase.strip(), verdict)
        for phrases, verdict in ((IN_STOCK, True), (SOLD_OUT, False), (UNKNOWN, None))
        for phrase in phrases.split(";")
    ],
)
def test_stock_phrases_are_read_with_their_negations(phrase, verdict):
    assert read_stock(phrase, Locale()) is verdict


def test_a_word_negates_only_in_a_language_where_it_means_not():
    assert read_stock("Nu op voorraad", Locale()) is True
    assert read_stock("No momento em estoque", Locale(language="pt")) is True
    assert read_stock("Nu este în stoc", Locale(language="ro")) is False


def test_a_boolean_takes_yes_no_and_stock_but_never_guesses():
    assert [read("boolean", raw).value for raw in ("Yes", 1, "in stock")] == [True] * 3
    assert [read("boolean", raw).value for raw in ("nein", False, "Sold out")] == [False] * 3
    with pytest.raises(InvalidValue):
        read("boolean", "Ships in 3 weeks")
