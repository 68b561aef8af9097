"""How pages that are not the page say so, in lower case, in the web's main languages."""

import re


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases))


# These four match the whole of a title or heading, or of a part between separators.
BLOCKED_HEADING = _any_of(
    r"just a moment|one more step|attention required|access (to this page has been )?denied",
    r"(robot|bot|security|browser) (check|verification)|captcha|human verification",
    r"are you (a )?(robot|human|bot)|robot or human|pardon our interruption",
    r"(please )?(verify|confirm|prove) (that )?you('re| are) (a |not a )?(human|robot|bot)",
    r"checking your browser.*|(sorry, )?you (have been|are) blocked|request (blocked|rejected)",
    r"(error )?(403 )?forbidden|(429 )?too many requests|ddos-guard",
    r"zugriff verweigert|accès refusé|acceso denegado|accesso negato|acesso negado",
    r"toegang geweigerd",
    r"доступ (запрещ[её]н|ограничен)|访问被拒绝|安全验证|アクセスが拒否されました",
)
NOT_FOUND_HEADING = _any_of(
    r"(oops|sorry)?[,!]? ?(error )?(404 )?((the|this|that) )?"
    r"((page|product|item|article|file|content|listing|job) )?(was |is )?not found( \(?404\)?)?",
    r"(error|fehler|erreur|errore|erro|ошибка) 404|404( error| page)?",
    r"(sorry, )?(the|this|that) page (you.{0,25} )?(does not|doesn't|no longer) exists?",
    r"(sorry, )?(the|this|that) page (you.{0,25} )?(cannot|can't|could not|couldn't) be found",
    r"(sorry, )?we (can't|cannot|couldn't|could not) find (the|this|that) page.*",
    r"(seite|produkt|artikel) (wurde )?nicht gefunden|page (introuvable|non trouvée)",
    r"página no encontrada|pagina non trovata|página não encontrada|pagina niet gevonden",
    r"nie znaleziono strony|sidan (hittades inte|kunde inte hittas)|страница не найдена",
    r"sayfa bulunamadı",
    r"页面(不存在|未找到)|ページが見つかりません(でした)?|페이지를 찾을 수 없습니다",
)
ERROR_HEADING = _any_of(
    r"(50\d )?(internal server error|service (temporarily )?unavailable|bad gateway)",
    r"(504 )?gateway time-?out|(server|database|application) error|error( 50\d)?",
    r"(oops|sorry)?[,!]? ?something went wrong|an (unexpected )?error (has )?occurred",
    r"error establishing a database connection|we('ll| will) be (right )?back( soon| shortly)?",
    r"((site|we are|we're) )?((is )?(down for|under|undergoing) )(scheduled )?maintenance",
    r"maintenance mode|site temporarily unavailable|wartungsarbeiten|site en maintenance",
)
LOGIN_HEADING = _any_of(
    r"(please )?(sign|log)[ -]?(in|on)( to .*| required)?|(customer|member|account) login",
    r"anmelden|anmeldung|(se )?connecter|connexion|iniciar sesión|accedi|entrar|inloggen",
    r"logga in|zaloguj się|вход|войти|登录|ログイン|로그인",
)

# These are searched for in a page's text.
ROBOT_CHECK = _any_of(
    r"(verify|verifying|confirm|prove|make sure) (that )?you('re| are) (a |not a )?(human|robot)",
    r"are you a (robot|human)|unusual traffic|automated (access|requests|queries)",
    r"checking (your browser|if the site connection is secure)|press (&|and) hold",
    r"enable javascript and cookies to continue|(complete|solve) the (captcha|security check)",
    r"(type|enter) the characters you see|(request|ip( address)?) (has been|was) blocked",
    r"kein roboter|pas un robot|no (eres|soy) un robot|non sei un robot|вы не робот",
)
NOT_FOUND = _any_of(
    r"(page|product|item) (was |is )?not found|\b404\b.{0,12}(error|not found)|error 404",
    r"page.{0,40}(does not|doesn't|no longer) exist|page.{0,40}(cannot|can't|not|n't) be found",
    r"(can't|cannot|couldn't|could not) find (the|this|that) page",
)
LOGIN_NEEDED = _any_of(
    r"(sign|log) ?in to (continue|see|view|access)|(must|need to) (be )?(sign|logg?)(ed)? ?in",
    r"session (has )?expired|members only",
)
NOTHING_LISTED = _any_of(
    r"\b(no|0) (more |matching |open )?(results|products|items|jobs|posts|articles|matches)",
    r"nothing (was )?(found|here|to show|matche[sd])|(list|category|collection) is empty",
    r"keine (ergebnisse|produkte|artikel|treffer)|aucun (résultat|produit|article)",
    r"no (hay|se encontraron) (resultados|productos)|nessun (risultato|prodotto)",
    r"nenhum (resultado|produto)|geen (resultaten|producten)|ничего не найдено",
    r"没有找到|見つかりませんでした",
)
CONSENT = _any_of(r"cookie|consent|einwilligung|zustimm|confidentialité|privacidad")
ACCEPT = _any_of(r"accept|agree|allow|akzeptier|zustimm|acept|accett|aceit|got it|\bok\b")
NEEDS_SCRIPTS = _any_of(r"(enable|requires?|need|turn on|activate).{0,20}javascript")
LOADING = _any_of(r"(loading|please wait|wird geladen|chargement|cargando)\b.{0,30}")

# These are searched for in an address or in markup.
LOGIN_PATH = re.compile(
    r"/(log[-_]?[io]n|sign[-_]?in|sso|authorize|authenticate|sessions?/new|wp-login|anmelden"
    r"|connexion)(\.\w+)?(/|$)|^//(login|signin|auth|sso)\."
)
CHALLENGE_PATH = re.compile(r"/(captcha|challenge|blocked|validatecaptcha)(\.\w+)?(/|$)")
CONSENT_ADDRESS = re.compile(r"//consent\.|/(cookie-?)?consent(\.\w+)?(/|$)")
NOT_FOUND_PATH = re.compile(r"/(404|not[-_]?found|page[-_]not[-_]found)(\.\w+)?/?$")
ITEM_SLUG = re.compile(r"/(?!(page|seite|p)[-_]?\d)[^/]*[^\W\d]{2}[^/]*-[^/]*/?")
HOME_PATH = re.compile(r"(/[a-z]{2}([-_][a-z]{2})?)?(/page/1|/(index|home|default)(\.\w+)?)?/?")
