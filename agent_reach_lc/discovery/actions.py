"""Verbs that say what a tool does to its subject, grouped by effect."""

READ = "read"

VERBS = {
    READ: """get list show find search fetch retrieve read view lookup query describe browse count
        查询 查看 获取 搜索 查找 检索 列出 读取 显示""",
    "create": "create add insert register 创建 新建 添加 新增 注册",
    "change": "update edit modify change rename replace 更新 修改 编辑 更改 变更",
    "remove": "delete remove erase destroy purge uninstall 删除 移除 清除 删掉 清空 卸载",
    "cancel": "cancel revoke abort unsubscribe 取消 撤销 撤回 退订",
    "send": "send notify publish submit 发送 通知 发布 提交",
    "buy": "buy purchase pay 购买 支付 付款 下单",
    "refund": "refund reimburse 退款",
    "start": "start enable activate resume 启动 开启 启用",
    "stop": "stop disable deactivate pause suspend 停止 关闭 禁用 暂停",
    "approve": "approve accept 批准 同意",
    "reject": "reject decline deny 拒绝 驳回",
}
