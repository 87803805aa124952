"""Words that say how much a field matters, whatever the API."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


LABELS = _words("name title subject headline label login username handle symbol 名称 标题 姓名 名字")
IDENTIFIERS = _words("id identifier key number no code sku slug ref uid uuid 编号 单号 代码 编码")
FACTS = _words(
    """status state type kind category level severity priority result outcome error message reason summary
    amount price cost total balance quantity currency value score rating unit units email version
    latitude longitude lat lon lng coordinates city 状态 类型 金额 价格 数量 结果"""
)
TIMES = _words("at date time timestamp datetime created updated due start end 时间 日期")
PROSE = _words("text body content description comment snippet abstract answer 内容 描述 正文")
PAGING = _words("next cursor total count more page error errors warning warnings message")
LINKS = _words("url urls uri href link links permalink self")
# Beside a link word, these mark the one link that a person would open.
MAIN_LINK = _words("html web public canonical permalink")
NOISE = _words(
    """avatar icon thumbnail thumb image images logo etag hash checksum signature fingerprint html raw debug
    trace internal context schema permissions headers css style typename"""
)
# Keys that wrap the content and are no step away from it.
WRAPPERS = _words(
    """data items item results result records rows entries list values value hits edges node nodes source
    properties attributes fields payload response content metadata 数据 列表"""
)

STOP_WORDS = _words(
    """a about all an and any are as at be been by can could did do does each every false find for from get
    give has have how i if in into is it its list many me much my none not null of on or our please show so
    tell than that the their them then there these they this those to true us was we were what which why will
    with would you your"""
)

# What a question says, and the words that fields use for it.
FIELD_WORDS = {
    "when": "date time at",
    "date": "time at",
    "time": "date at",
    "who": "user author owner assignee name",
    "where": "location address city country",
    "cheap": "price cost",
    "cheapest": "price cost",
    "expensive": "price cost",
    "cost": "price amount",
    "link": "url",
    "价格": "price cost",
    "多少钱": "price cost amount",
    "便宜": "price cost",
    "金额": "amount total",
    "余额": "balance",
    "数量": "quantity count",
    "库存": "stock inventory",
    "时间": "date time at",
    "日期": "date time at",
    "时候": "date time at",
    "状态": "status state",
    "名称": "name title",
    "名字": "name",
    "标题": "title",
    "作者": "author user",
    "用户": "user",
    "客户": "customer",
    "谁": "user author owner name",
    "地址": "address",
    "位置": "location",
    "哪里": "location address city",
    "城市": "city",
    "国家": "country",
    "电话": "phone mobile",
    "邮箱": "email",
    "链接": "url link",
    "图片": "image",
    "描述": "description",
    "内容": "content body text",
    "评论": "comment review",
    "评分": "rating score",
    "标签": "tag label",
    "类型": "type kind",
    "分类": "category",
    "订单": "order",
    "发票": "invoice",
    "重量": "weight",
    "温度": "temperature",
    "错误": "error",
    "失败": "fail error",
    "创建": "created",
    "更新": "updated",
    "关闭": "closed",
    "版本": "version",
}
