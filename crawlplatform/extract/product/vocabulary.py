# ruff: noqa: RUF001
"""The words that shops use, in their text and in the names of their classes."""

import re

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
LETTER = rf"[^\W\d_{UNSPACED}]"


def _any_of(terms: str) -> str:
    """Build a pattern for whole words. The terms are patterns, separated by " | "."""
    choices = "|".join(" ".join(terms.split()).split(" | "))
    return rf"(?<!{LETTER})(?:{choices})(?!{LETTER})"


def _words(terms: str) -> re.Pattern[str]:
    return re.compile(_any_of(terms), re.IGNORECASE | re.MULTILINE)


BUY = _words(r"""
    add (item )?to (my |your )?(shopping )?(cart|bag|basket|trolley|order) | buy( it)? now | ^buy$
    | (pre-?)?order now | ^pre-?order$ | place bid | in den (warenkorb|einkaufswagen) | kaufen
    | bestellen | ajouter au panier | j'achète | acheter | commander | comprar | compra ora
    | (añadir|agregar) al? (la )?(carrito|carro|cesta|bolsa) | adicionar (ao|à) \w{4,9} | acquista
    | aggiungi al carrello | in (de |het )?winkel(wagen|mand)(tje|je)? | do koszyka | kup teraz
    | do košík[ua] | koupit | kúpiť | kosárba | adaug[aă] [iî]n co[sș] | [uv] košaric[uo] | u korpu
    | kupi | naroči | naruči | cumpără | objednat | zamów | bestel | заказать | замовити | ซื้อเลย
    | lägg i (varu|kund)(korg|vagn)(en)? | köp | kjøp | køb | læg i kurv | legg i handlekurv(en)?
    | ostoskoriin | lisa (ostu)?korvi | į krepšelį | grozā | pirkt | sepete ekle | satın al
    | в корзину | купить | купити | купи | (до|в) кошика? | στο καλάθι | αγορά | הוספה לסל
    | הוסף לסל | [أا]ضف [إا]لى \w{4,8} | افزودن به سبد | mua ngay | thêm vào giỏ | beli
    | ke keranjang | カートに(入れる|追加) | 加入[购購]物[车車] | 立即[购購][买買] | 장바구니 담기
    | 구매하기 | 바로 ?구매 | (ielikt|pievienot) groz\w+ | osta | tilføj til kurv
    | afegir a la cistella | añadir a mi cesta | добави в количката | (ใส่|ลง)(ตะกร้า|รถเข็น)
    | [购購]入する | 放入[购購]物[车車] | (直接|马上|馬上)[购購][买買] | 立即[抢搶][购購]
    | (買い物)?かごに(入れる|追加) | اشتر[يِ]? الآن | ajouter à mon panier | in den korb
    | compralo subito | purchase now
""")
OUT_OF_STOCK = _words(r"""
    out of stock | sold ?out | (currently|temporarily) (un|not )available | not in stock
    | no longer available | ^(un|not )available$ | discontinued | (listing|auction) has ended
    | ausverkauft | nicht (mehr )?(verfügbar|lieferbar|auf lager|vorrätig) | rupture de stock
    | épuisée? | indisponible | agotad[oa] | sin (stock|existencias) | no disponible | esgotado
    | indisponível | esaurito | non disponibile | uitverkocht | niet (op voorraad|leverbaar)
    | niedostępny | brak w magazynie | vyprodáno | vypredané | není skladem | nie je (na )?sklad\w+
    | nedostupn[éýo] | elfogyott | nincs (raktáron|készleten) | stoc epuizat | indisponibil
    | slutsåld | (slut|ej) i lager | udsolgt | utsolgt | ikke på lager | loppuunmyyty | läbi müüdud
    | tükendi | stokta yok | нет в наличии | немає в наявності | изчерпан | εξαντλήθηκε | غير متوفر
    | ناموجود | hết hàng | stok habis | 在庫切れ | 在庫なし | 売り切れ | 缺[货貨] | 售[罄完] | 품절
    | no longer (for sale|sold|stocked) | (item|product) is (un|not )available | vergriffen
    | n'est plus disponible | fuera de stock | fora de estoque | sem (stock|estoque)
    | wyprzedan[yeo] | niet meer (leverbaar|beschikbaar|verkrijgbaar) | nem (elérhető|rendelhető)
    | ei varastossa | pole (hetkel )?saadaval | laost otsas | nav (pieejam[sa]|noliktavā)
    | išparduota | rasprodano | nema na (stanju|zalihi) | ni na zalogi | нет на складе
    | снят с (продажи|производства) | (товар )?закончился | закінчився | не е наличен | μη διαθέσιμο
    | אזל (מה|ה)?מלאי | สินค้าหมด | نفدت الكمية | 完売 | 品切れ | 販売終了 | 已下架 | [无無][货貨]
    | 판매 ?종료
""")
IN_STOCK = _words(r"""
    in stock | ^(availability: )?available$ | auf lager | (sofort )?lieferbar | vorrätig | en stock
    | ^disponib(i?le|il)$ | em (stock|estoque) | op voorraad | ^dostępny$ | w magazynie | skladem
    | skladom | na sklade | raktáron | [iî]n stoc | i lager | på lager | varastossa | laos | stokta
    | (в наличии|в наявності|в наличност) | άμεσα διαθέσιμο | متوفر | còn hàng | 在庫あり
    | [有现現][货貨] | disponibilità immediata | sofort verfügbar | készleten
    | na (stanju|zalihi|zalogi) | noliktavā | sandėlyje | במלאי | มีสินค้า | stok tersedia
""")
NOTIFY_ME = _words(r"""
    (notify|e-?mail|alert|tell) me (when|if|once) | ^notify me$ | auto notify | join (the )?waitlist
    | coming soon | benachrichtig\w{2,3} | prévenez-moi | m'avertir | av[ií]s[ae]-?m[ei] | avvisami
    | powiadom o dostępności | (сообщить|уведомить) о поступлении
""")
CHOOSE_OPTION = _words(r"""
    (select|choose|pick) (an? |your )?(size|option|colou?r) | (größe|variante) (aus)?wählen
    | (choisir|choisissez|sélectionne[rz]) (une |votre |la )?taille | kies (een |je )?maat
    | (elige|selecciona|escolha|selecione) (una? |tu |o |um )?(talla|tamanho) | wybierz rozmiar
    | (scegli|seleziona) (la |una )?taglia | выберите размер
""")
# A page with one of these phrases takes orders, even if it has no cart.
WAY_TO_ORDER = _words(r"""
    (ships|dispatched|delivered|delivery) (with)?in \d\S* | only \d+ left | ready to ship
    | ships (today|tomorrow|(the )?(same|next) day)
    | delivery available | available (online|now|to order|for (delivery|pickup|collection))
    | \d+ available | made to order | (call|phone) to order | (shop|order) by phone | buy online
    | (contact|message|call|email) (the )?(seller|dealer) | make (an )?offer | (show|reveal) phone
    | (go to|visit) (shop|store) | (see|view) (deal|offer) | book now | enrol+ now | bid now
    | lieferzeit:? \d\S* | versandfertig | zum (shop|angebot) | expédié (sous|en) | voir l'offre
    | contacter le vendeur | entrega en \d\S* | ir a la tienda | levertijd:? \d\S* | wysyłka w
    | idź do sklepu | do obchodu | na objedn\w+ | под заказ | в магазин | показать телефоны?
    | где купить | buy (from|at) | same day shipping | fai un'offerta | enchérir | pujar
    | gebot abgeben | preisvorschlag
""")
# These words come before an amount.
PRICE = _any_of(r"""
    price | preis | prix | pre[cç]i?o | prezzo | prijs | pris | c(ij)?ena | kaina | hinta? | ár
    | pre[tțţ] | fiyat[ıi]? | ц[еі]на | стоимость | τιμή | מחיר | السعر | قیمت | giá | harga | ราคา
    | 価格 | [价價]格 | 售[价價] | 판매가 | 가격
""")
PRICE_LABEL = re.compile(rf"{PRICE} ?[:\uff1a]?\s{{0,3}}\Z", re.IGNORECASE)
OLD_PRICE = _words(r"""
    was | rrp | msrp | srp | mrp | uvp | pvpr | pvc | (list|old|original|previous|retail) price
    | compare at | statt | vorher | avant | au lieu de | prix (conseillé|public|initial) | antes
    | precio (anterior|normal) | prezzo di listino | anziché | adviesprijs | (stara|původní) cena
    | старая цена | 原[价價] | 定[价價] | 정가
""")
OTHER_AMOUNT = _words(r"""
    save | savings? | discount | shipping | delivery | postage | over | above | deposit | coupon
    | voucher | subtotal | approximately | estimate | versand(kosten)? | sparen | ersparnis | rabatt
    | livraison | économi\w{1,4} | environ | circa | dont | envío | ahorr\w{1,3} | descuento | frete
    | portes | economize | spedizione | risparmi\w? | verzend\w{0,6} | bespaar | korting | dostawa
    | doprava | ušetříte | frakt | доставка | экономия | скидка | \d\d? ?x( de)? | cuotas de
    | orders? of | spend | aufpreis | aufschlag | supplément | payments of | 送料 | [运運][费費]
    | 배송비
""")
# These phrases contain a word of OTHER_AMOUNT, but what follows them is the price.
NOT_OTHER_AMOUNT = _words(rf"""
    free (shipping|delivery|postage) | discount {PRICE} | {PRICE} (with|after|con|mit|met) \w+
    | kostenloser versand | livraison (gratuite|offerte) | (envío|frete|spedizione) gr[aá]t\w+
    | бесплатная доставка | 送料(無料|込み?)
""")
PER = r" ?(?:/|per |a |pro |je |par |le |al |por |el ) ?"
# These words come after a price that often has a third decimal.
RATE = re.compile(rf"{PER}(?:l|ltr|lit(?:re|er|ro)|gal(?:lon)?|kwh|therm|m³)\b", re.IGNORECASE)
UNIT_PRICE_SUFFIX = re.compile(
    rf"{PER}(?:100 ?|1 ?)?(?:kg|g|l|ml|lit(?:re|er|ro)|oz|lb|serving|meal|wash)\b", re.IGNORECASE
)
# These words come after an amount that is an instalment, a discount, a fee or a minimum order.
OTHER_AMOUNT_SUFFIX = re.compile(
    rf"(?:{PER}(?:mo|month|monat|mois|mes|mês|mese|мес|week)"
    r"| ?(?:off|discount|(?:shipping|delivery|postage)(?! incl| free)|cashback|or more|\+ ?orders"
    r"|rabatt|de descuento|de réduction))\b",
    re.IGNORECASE,
)
WITHOUT_TAX = _words(r"""
    (ex[ck]?l?|excluding|without)\.? ?(vat|tax|gst|mwst|btw|moms) | (zzgl\.?|ohne) mwst | netto | ht
    | (sin|sem|senza) iva | br?ez (dph|vat|ddv|pdv|pvn) | без (ндс|пдв|ддс) | f[aă]r[aă] tva | nettó
    | hors taxes? | htva | be pvm | kdv hariç | χωρίς φπα | 税抜 | 税別
""")

SKU_LABEL = _any_of(r"""
    sku( ?(code|number|no|id))? | (item|product|stock)(?= ?\#)
    | (item|product|prod|article|art|stock|catalog(ue)?|cat)\.? ?(code|number|num|no|nr|id|ref)
    | art(ikel)?\.?[ -]?(nummer|nr|code) | (bestell|best\.|produkt|product|vare)-? ?(nummer|nr)
    | r[eé]f([eé]rence|erentie)?\.?( (du )?produit| article)?
    | refer[eê]ncia( (del? |do )?produc?to)? | riferimento
    | c[oó]d(igo|ice)?\.?( del?| do)?( produ[ct]+o| prodotto| art[ií]c[ou]lo)?
    | code (article|produit) | num[eé]ro d(e l'|')(objet|article) | numero (oggetto|articolo)
    | n(\.?[º°]|[uú]mero) de art[ií]culo | cod produs | k[oó]d( produktu| zboží| tovaru| towaru)?
    | (nr|numer) (katalogowy|artykułu|produktu) | katalogové číslo | indeks | cikkszám | termékkód
    | šifra( artikla| proizvoda| izdelka)? | tuote(numero|koodi) | tootekood
    | (prekės|produkto) kodas | (produkta|preces) kods | artikuls | (ürün|stok) kodu | артикул | арт
    | код( товар[ау])? | код на продукта | κωδικός( προϊόντος)? | מק"ט | (رمز|رقم|كود) المنتج
    | کد (کالا|محصول) | mã (sản phẩm|sp|hàng) | kode (produk|barang) | รหัสสินค้า
    | 商品(番号|コード|管理番号|[编編][号號]) | 品番 | [货貨][号號] | 상품 ?(코드|번호)
""")
# These label a code that may be the manufacturer's, or that of a whole range of products.
OTHER_CODE_LABEL = _any_of(r"""
    (style|part)\.? ?(code|number|no|nr|id) | (style|part|item)(?= ?[:\#]) | item(?= \d{5})
""")
# After one of these words, a label is for some other code than the SKU.
NOT_OWN_CODE = re.compile(
    r"(promo|coupon|discount|voucher|use|postal|zip|manufactur|mf[rg]|supplier|vendor|hersteller"
    r"|customs|tariff|\bhs|\boem?|colou?r|cross|bar|ean|штрих|промо)\S{0,4} ?$",
    re.IGNORECASE,
)
GTIN_LABEL = _any_of(r"""
    (gtin|ean|isbn|upc|jan)(-? ?(8|12|13|14)(?!\d))?([ -]?(code|nummer|コード))? | bar ?code
    | código de barras | code-barres? | штрих-?код
""")
BRAND_LABEL = _any_of(r"""
    brand( name)? | manufacturer | marke | hersteller | marque | fabricant | marca | fabricante
    | produttore | merk | marka | producent | značka | výrobce | výrobca | márka | gyártó
    | varumärke | mærke | merke | tuotemerkki | kaubamärk | бренд | производитель | виробник | марка
    | μάρκα | proizvajalec | proizvođač | producător | gamintojas | ražotājs | tootja | valmistaja
    | ブランド | メーカー | 品牌 | 브랜드
""")
RELATED_TITLE = _words(r"""
    (related|similar|recommended) (products|items) | (may|might) also | also (bought|viewed|like)
    | recently viewed | bought together | ähnliche (produkte|artikel) | kauften auch
    | (produits|articles) (similaires|associés) | produ[ct]+os (relacionados|similares)
    | prodotti (correlati|simili) | gerelateerde producten | podobne produkty | похожие товары
""")

# These words appear in class names and ids.
PRICE_HINT = re.compile(
    r"pri[cj][es]|preis|pri[xs]\b|prec[i]?o|prezzo|\bcena|fiyat|\bcost\b|amount"
)
CURRENT_HINT = _words(r"""
    (sales?|special|final|current|now|new|our|offer|actual|main|promo|discounted|sell|selling)(price)?
    | price(new|now)
""")
OLD_PRICE_HINT = _words(r"""
    (old|was|list|original|retail)(price)? | price(old|was) | compare | strike\w{0,7} | crossed
    | through | before | previous | prev | former | rrp | msrp | uvp | streichpreis | barre | antes
""")
REGULAR_HINT = _words("regular | normal | standard | base | net | excl | excluding | notax | ex")
OTHER_AMOUNT_HINT = _words(r"""
    shipping | delivery | save | savings? | saved | installments? | monthly | financ\w{1,3} | credit
    | per | eco(tax)? | coupon | tier | filter | subtotal | converted | points
""")
RELATED_HINT = _words(r"""
    related\w{0,8} | (up|cross|x) ?sell(s|ing)? | recommend\w{0,6} | recos? | similar | recently
    | also | suggest\w{0,4} | sponsored
""")
BOILERPLATE_HINT = _words(r"""
    (?<!with\s)(?<!has\s)(?<!\bno\s)(footer|nav|navbar|menu|megamenu)
    | mini ?(cart|basket) | cookies?
""")
FILTER_HINT = _words("filters? | facets? | slider | range | refine(ments?)?")
TAX_HINT = _words("tax | vat")
BUY_HINT = re.compile(
    r"add ?(to)? ?(cart|basket|bag)|buy ?(now|button|btn)|(btn|button) (buy|cart)"
)
BUY_ACTION = re.compile(r"add[-_]?(to|2)?[-_]?(cart|basket|bag)|(cart|basket)[./]add", re.I)
CART = re.compile(
    r"(?<![a-z])(mini|my|shopping|show|view)?(cart|basket|bag|checkout|trolley|warenkorb|panier"
    r"|carrito|carrello|carrinho|cesta|winkel(wagen|mand)\w*|koszyk|kosik|kosar|korzina|sepet\w*"
    r"|varukorg|kurv|ostoskori)(?![a-z])",
    re.I,
)
NAME_HINT = re.compile(r"(product|prod|item|goods) ?(name|title)")
STOCK_HINT = re.compile(r"stock|availab|inventory")
SKU_HINT = re.compile(
    r"\bsku\b|\b(product|item|article|art) ?(code|number|no|nr|ref|reference|identifier|id)\b"
)
BRAND_HINT = re.compile(r"product (\w+ )?(brand|vendor|manufacturer)\b|\b(brand|manufacturer) name")
